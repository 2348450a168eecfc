# Revision r03 has the same FPGA pins behind another USB bridge, an FT4232H.
version: 1
platform: amaranth_boards.ecpix5.ECPIX585Platform
loader: ecpix5_r03
block_ram_kib: 192
reset: rst 0
leds: [rgb_led 0 g, rgb_led 1 g, rgb_led 2 b, rgb_led 3 r, rgb_led 1 b, rgb_led 2 r]
