version: 1
extends: g2
name: wide
array: {rows: 8, cols: 32}
sram.kib: 512
