"""Operations on instance masks: cropping, the mask head, decoding, pasting and run lengths."""
