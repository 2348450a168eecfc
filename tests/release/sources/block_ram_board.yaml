version: 1
platform: amaranth_boards.ecp5_5g_evn.ECP55GEVNPlatform
loader: ecp5_evn
clock_mhz: 60
block_ram_kib: 192
reset: rst 0
leds: [led 0, led 1, led 2, led 3]
