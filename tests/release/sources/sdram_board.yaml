version: 1
platform: amaranth_boards.ulx3s.ULX3S_85F_Platform
loader: ulx3s
sdram: {}
reset: button_pwr 0
leds: [led 0, led 1, led 2, led 3, led 4, led 5]
# Held low, this pin puts the board's ESP32 into its boot loader.
hold_high: [esp32 0 gpio0]
