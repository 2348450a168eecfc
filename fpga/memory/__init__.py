"""A board's external memory, behind the accelerator's AXI port."""
