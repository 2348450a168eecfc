"""The regression suite: tiers of tests on each machine and simulator, with cycle gates."""
