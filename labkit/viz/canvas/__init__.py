"""What the pictures are drawn with: grids, windows onto them, colours and plots."""
