"""PTO, the virtual instruction set: typed tensor and tile programs, free of any machine."""
