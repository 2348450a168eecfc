"""For users' tests of their own RTL: `bench` in pytest, and `golden` and `accelerator` within cocotb."""
