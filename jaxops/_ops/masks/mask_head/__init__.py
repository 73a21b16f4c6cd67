"""The masks and the loss of YOLACT and YOLO-seg heads."""
