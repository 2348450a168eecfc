version: 1
array: {rows: 4, cols: 4}
sram: {kib: 32, banks: 4}
bus: {bits: 32}
vector: {lanes: 1}
drain: {lanes: 1}
depthwise: {taps: 1}
cores: 1
float: false
