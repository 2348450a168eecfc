"""Places a packed ECP5 netlist for nextpnr to check, route and time.

nextpnr's own placers fill three quarters of each tile that they use, whatever the wiring, and a wide datapath
packed like that cannot be routed. This one spreads the design where its wires are dense.
"""
