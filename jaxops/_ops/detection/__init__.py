"""Operations on boxes: formats, overlaps, suppression and pooling."""
