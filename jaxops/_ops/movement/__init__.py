"""Operations that only move elements: pads, slices and splits."""
