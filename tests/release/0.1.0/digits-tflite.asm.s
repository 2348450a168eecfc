# For g1, identity 0x51612e03.
.version 1
.macs 42752
.input input_1 i8[1,8,8,1] segment=3 label="image"
.output scale_68 i8[1,10] segment=4 label="probabilities"

# Layer 0: conv1 (CONV_2D)
    load segment=constants offset=0 sram=0x200 size=144  # 0
    load segment=input_1 offset=0 sram=0x8000 size=64 signal=matrix  # 8
# Layer 1: conv2 (CONV_2D)
    load segment=constants offset=0x90 sram=0x8080 size=648 signal=matrix  # 16
# Layer 0: conv1 (CONV_2D)
    conv has_bias=1 a=0x8000 a_pitch=8 a_width=8 a_height=8 pad_top=1 pad_left=1 stride_x=1 kh=3 out_h=8 out_w=8 n=8 w=0x200 w_row=8 w_ky=24 w_group=8 d_x=8 d_y=64 bias=0x248 per_channel=1 a_zero=-128 pad_value=128 multipliers=0x268 shifts=0x288 rounding=double zero=-128 low=-128 high=127 run=3 wait=load signal=matrix  # 24
# Layer 5: dense (FULLY_CONNECTED)
    load segment=constants offset=0x318 sram=0x8380 size=1370 signal=matrix  # 47
# Layer 1: conv2 (CONV_2D)
    conv has_bias=1 a=0 a_pitch=64 a_width=64 a_height=3 pad_top=1 pad_left=8 stride_x=8 kh=3 out_h=2 out_w=8 n=8 w=0x8080 w_row=8 w_ky=192 w_group=8 d=0x10000 d_x=8 d_y=64 bias=0x82c0 per_channel=1 a_zero=-128 pad_value=128 multipliers=0x82e0 shifts=0x8300 rounding=double zero=-2 low=-128 high=127 run=24 wait=load+matrix signal=vector  # 55
    conv has_bias=1 a=0x40 a_pitch=64 a_width=64 a_height=4 pad_left=8 stride_x=8 kh=3 out_h=2 out_w=8 n=8 w=0x8080 w_row=8 w_ky=192 w_group=8 d=0x10080 d_x=8 d_y=64 bias=0x82c0 per_channel=1 a_zero=-128 pad_value=128 multipliers=0x82e0 shifts=0x8300 rounding=double zero=-2 low=-128 high=127 run=24 signal=vector  # 78
# Layer 6: probabilities (SOFTMAX)
    load segment=constants offset=0x874 sram=0x400 size=1024 signal=vector  # 101
# Layer 2: residual (ADD)
    vqadd d=0x200 n0=128 a=0x10000 a_zero=-2 shift=49 rounding=double zero=-128 low=-128 high=127 b_zero=-128 multiplier=2051979019 b_multiplier=1439076196 b_shift=34 wait=matrix signal=matrix  # 109
    vqadd d=0x280 n0=128 a=0x10080 b=0x80 a_zero=-2 shift=49 rounding=double zero=-128 low=-128 high=127 b_zero=-128 multiplier=2051979019 b_multiplier=1439076196 b_shift=34 wait=matrix signal=matrix  # 125
# Layer 1: conv2 (CONV_2D)
    conv has_bias=1 a=0xc0 a_pitch=64 a_width=64 a_height=4 pad_left=8 stride_x=8 kh=3 out_h=2 out_w=8 n=8 w=0x8080 w_row=8 w_ky=192 w_group=8 d=0x10000 d_x=8 d_y=64 bias=0x82c0 per_channel=1 a_zero=-128 pad_value=128 multipliers=0x82e0 shifts=0x8300 rounding=double zero=-2 low=-128 high=127 run=24 wait=vector signal=vector  # 141
# Layer 6: probabilities (SOFTMAX)
    load segment=constants offset=0xc74 sram=0x900 size=4 signal=vector  # 164
    load segment=constants offset=0xc74 sram=0x980 size=4 signal=vector  # 172
    load segment=constants offset=0xc74 sram=0xb00 size=4 signal=vector  # 180
# Layer 1: conv2 (CONV_2D)
    conv has_bias=1 a=0x140 a_pitch=64 a_width=64 a_height=3 pad_left=8 stride_x=8 kh=3 out_h=2 out_w=8 n=8 w=0x8080 w_row=8 w_ky=192 w_group=8 d=0x10080 d_x=8 d_y=64 bias=0x82c0 per_channel=1 a_zero=-128 pad_value=128 multipliers=0x82e0 shifts=0x8300 rounding=double zero=-2 low=-128 high=127 run=24 wait=vector signal=vector  # 188
# Layer 2: residual (ADD)
    vqadd d=0x300 n0=128 a=0x10000 b=0x100 a_zero=-2 shift=49 rounding=double zero=-128 low=-128 high=127 b_zero=-128 multiplier=2051979019 b_multiplier=1439076196 b_shift=34 wait=matrix  # 211
    vqadd d=0x380 n0=128 a=0x10080 b=0x180 a_zero=-2 shift=49 rounding=double zero=-128 low=-128 high=127 b_zero=-128 multiplier=2051979019 b_multiplier=1439076196 b_shift=34 wait=matrix  # 227
# Layer 3: pool (MAX_POOL_2D)
    vfoldmax d=0 d1=8 d2=32 n0=8 n1=4 n2=4 a=0x200 a1=16 a2=128 k0=2 k1=2 ak0=8 ak1=64 signal=matrix  # 243
# Layer 5: dense (FULLY_CONNECTED)
    conv has_bias=1 a=0 a_width=128 stride_x=128 n=8 w=0x8380 w_row=10 w_group=8 d=0x80 d_x=10 bias=0x8880 per_channel=1 a_zero=-128 pad_value=128 multipliers=0x88a8 shifts=0x88d0 rounding=away zero=-1 low=-128 high=127 run=128 wait=load+vector  # 252
    conv has_bias=1 a=0 a_width=128 stride_x=128 n=2 w=0x8388 w_row=10 w_group=2 d=0x88 d_x=10 bias=0x88a0 per_channel=1 a_zero=-128 pad_value=128 multipliers=0x88c8 shifts=0x88d8 rounding=away zero=-1 low=-128 high=127 run=128 signal=vector  # 275
# Layer 6: probabilities (SOFTMAX)
    vfoldmax d=0x8000 n0=1 a=0x80 k0=10 ak0=1 ak1=10 wait=matrix  # 298
    vsub d=0x8900 n0=10 a=0x8000 a_splat=1 b=0x80  # 307
    vlookup d_type=i32 d=0 n0=10 a_type=u8 a=0x8900 table=0x400 entries=256 wait=load  # 317
    vround d_type=i32 d=0x80 n0=10 a_type=i32 a=0 b_source=immediate imm=12  # 325
    vfoldsum d_type=i32 d=0x100 n0=1 a_type=i32 a=0x80 k0=10 ak0=4 ak1=40  # 335
    vclz d_type=i32 d=0x800 n0=1 a_type=i32 a=0x100  # 344
    vsub d_type=i32 d=0x8000 n0=1 a_type=i32 a=0x800 b_source=immediate imm=1  # 351
    vshl d_type=i32 d=0x80 n0=1 a_type=i32 a=0x100 b_type=i32 b=0x8000  # 361
    vscale d_type=i32 d=0x880 n0=1 a_type=i32 a=0x80 b_type=i32 b_source=immediate imm=-1010580540 shift=31 rounding=up  # 371
    vadd d_type=i32 d=0x8980 n0=1 a_type=i32 a=0x880 b_type=i32 b_source=immediate imm=1515870810  # 385
    vscale d_type=i32 d=0x10100 n0=1 a_type=i32 a=0x80 b_type=i32 b=0x8980 shift=31 rounding=up  # 395
    vsub d_type=i32 d=0x10180 n0=1 a_type=i32 a=0x900 b_type=i32 b=0x10100 wait=load  # 409
    vscale d_type=i32 d=0xa00 n0=1 a_type=i32 a=0x8980 b_type=i32 b=0x10180 shift=31 rounding=up  # 419
    vshl d_type=i32 d=0x10200 n0=1 a_type=i32 a=0xa00 b_source=immediate imm=2  # 433
    vadd d_type=i32 d=0x18000 n0=1 a_type=i32 a=0x8980 b_type=i32 b=0x10200  # 443
    vscale d_type=i32 d=0x10280 n0=1 a_type=i32 a=0x80 b_type=i32 b=0x18000 shift=31 rounding=up  # 453
    vsub d_type=i32 d=0x10300 n0=1 a_type=i32 a=0x980 b_type=i32 b=0x10280 wait=load  # 467
    vscale d_type=i32 d=0xa80 n0=1 a_type=i32 a=0x18000 b_type=i32 b=0x10300 shift=31 rounding=up  # 477
    vshl d_type=i32 d=0x10380 n0=1 a_type=i32 a=0xa80 b_source=immediate imm=2  # 491
    vadd d_type=i32 d=0x8080 n0=1 a_type=i32 a=0x18000 b_type=i32 b=0x10380  # 501
    vscale d_type=i32 d=0x10400 n0=1 a_type=i32 a=0x80 b_type=i32 b=0x8080 shift=31 rounding=up  # 511
    vsub d_type=i32 d=0x10480 n0=1 a_type=i32 a=0xb00 b_type=i32 b=0x10400 wait=load  # 525
    vscale d_type=i32 d=0xb80 n0=1 a_type=i32 a=0x8080 b_type=i32 b=0x10480 shift=31 rounding=up  # 535
    vshl d_type=i32 d=0x10500 n0=1 a_type=i32 a=0xb80 b_source=immediate imm=2  # 549
    vadd d_type=i32 d=0xc00 n0=1 a_type=i32 a=0x8080 b_type=i32 b=0x10500  # 559
    vscale d_type=i32 d=0x8100 n0=1 a_type=i32 a=0xc00 b_source=immediate imm=2  # 569
    vscale d_type=i32 d=0x10000 n0=1 a_type=i32 a=0x8000 b_source=immediate imm=-1 zero=34  # 583
    vscale d_type=i32 d=0xc80 n0=10 a_type=i32 a=0 b_type=i32 b=0x8100 b_source=splat shift=31 rounding=up  # 597
    vround d_type=i32 d=0xd00 n0=10 a_type=i32 a=0xc80 b_type=i32 b=0x10000 b_source=splat  # 611
    vscale d=0x18080 n0=10 a_type=i32 a=0xd00 b_source=immediate imm=1 zero=-128 low=-128 high=127 signal=store  # 621
    store segment=scale_68 offset=0 sram=0x18080 size=10 wait=vector  # 635
    halt  # 643

.data hex 0abb138194e1dbfceade4fb2e25e171d56021321377f0c02e7817f8661734575d5f4e7cae239b87f27bceef15d2cde33  # 0x0
.data hex 7fd84a567f9be0914fe2f1f05d9cc504c9efcd3606107f363d0c00006dfeffffa6f4ffffad1a0000e209000066f1ffff  # 0x30
.data hex e40300008b00000003562e434100cc44b0d1bc508063ac7aba468e49e49a6d4fdab87d4b71c5ef512727272927272727  # 0x60
.data hex 001650ed04102bd5eaeeea143b0e09ed7fa0530c4604eee2c7fc72daf41210d8b1d1742330e32c08502e8709bf1ac18c  # 0x90
.data hex 0cf3e2eaf9ecf4f23cfef8e9c40ffe01d1d222df090ae3daeae63508181bfcd5dff725b4d4103db4d0b8fa210630e113  # 0xc0
.data hex a20afce92a3a549e12f6aab314424c0210c3e10adaf9d8ae50848181ce2211dbdb25202829f9eee83bf13eff1500eabd  # 0xf0
.data hex c9e5e1bfe9fad1022ef8d1f9260cfcfbe572a81bff1f12a41211d5c1f12bf69ef30f89ebf0f246ac4bbcb7a601231501  # 0x120
.data hex 24615324ccf1d8afeb2ef3e2f21d29b7d84d441ccf0c39d2d302e4fce90f097635522c09cfc1e2f3e80ad5e1edd87fea  # 0x150
.data hex f825e5d70cca2bfc8df03e242809181b44b4f6241117abacd334d1f1ef080be9b79b32c805e8bbeb22f6fd0dfcf8cafc  # 0x180
.data hex beef2b3e7febc3f0e7c8bacad2340ba6d51a22fa00a638f2c3f003ef10f924cee8fadf0009b93081071a06f81126ddc0  # 0x1b0
.data hex faebd9f7d1dcf307ea4d5adc3d20fe500a1cd33307c6316257fcd3065a50f8db3da4d506caa706251eb3bcfe3464f21f  # 0x1e0
.data hex 0d3a14e3d82c00c51efd1ee2052c0ca5e40b1dede110e0f3cd50f7ce1d0a059e0ec4d5bf9a00d7d5f8e6f952cbc7bd2b  # 0x210
.data hex ccec6b31dafb38bd462625550fccd209dedcf708e455f22ddce1ccd91700f513d0a90a313ce9dd041426fffff5102b2f  # 0x240
.data hex 361b0f32b20ef9445ae1a4637fd2ff120909cac40a01223f40c21a550c81f20d2fed25ea27fe3fe32845f1e8f611f211  # 0x270
.data hex a40ee46201d018dc2d7fee01f709f9e134df9af7fc0327d22e15e3435f26fc89190cd21239d9db031f1ab41704b605bb  # 0x2a0
.data hex d4f2ffff0c0700004efaffff34f3ffffb2f1ffffb1faffff97fdffffd6f0ffff48bf17685bb3ea48c7f4555e9b7a6442  # 0x2d0
.data hex 95e7a57bc666c648173c194039494a442929292829282829011504c6d82ddc0b25252210e9050f0f0519e9e4f4e5fc0a  # 0x300
.data hex 003bfde5c52afdf52f14f50eecebe0081fbb0313f908d0191719f0d91f00dc21d832fb243aaa12d93935fade1659f825  # 0x330
.data hex dc1a12f10e10fbfbf33a1b2ad9aae423f41df0f607f12a2eeeebd1bdf502f7ee253f52e1fc06fa100d19a808cbf50e06  # 0x360
.data hex f8e6292fec20c7220ac810de18068fd6d939dcf51a3fe9211dbc18001be9d92904f7e0ebc60ce207e607fd0eea0ce813  # 0x390
.data hex 43d31814e10526e645d6040e053115f433c75715c1f6faf3153d9e52b34b0419d7340af5976b1b34d3f1f3b1ff1d967f  # 0x3c0
.data hex 241d3fd10a9c172ee6f3da10b216f6effd2303f91e25df3110d2e5dcfe410ae306cce209eff620d3141601d302f6f405  # 0x3f0
.data hex bac08d232b7130e7cfceefb6c24d1a1539bbfdfa0abdd20e602ffce7340bf54a0a0edaf5ebf702f43a5c1920f3c807fd  # 0x420
.data hex e9dfd52616ea1219e5f2d0e10b1452c668fae309dae0dc31a80a11051e13f8f7ec2a200132192b0ae9ce5af70c0318cd  # 0x450
.data hex 271be8bb3e276d13d439efb507de04decde64b492423f0e61ff61827fb0708f51a01e100ed09ebfac3412d0ef1a9c166  # 0x480
.data hex 0bfc0cebf10208f4bedef9edf231e2d5341e3af1d102ad4ebddc3717e51054bab165a4ba020f8323d972f9fb0dc3de28  # 0x4b0
.data hex ca05f531e919435cbe8efb4c4abbf8e9f6e929fbe32603192d81cf17fb165308e43718effaf2e5dae60bfeeca404ef00  # 0x4e0
.data hex 0f20aeb5752892ccbef06bff1e3cf747fcd8d5b830e421e2673924f2f4edd3f4050dff48e7050e09020ccc1de2bbf717  # 0x510
.data hex 0e10fb2307f7df2de6a8bc111a5815350ba90d04f8100d16fafc05e7172d0ce524969ff4c659fedbdc122d1c2e12e4c9  # 0x540
.data hex 35e5cd00db26f4f6dfcd00d90210e80a0803efe7f496082b18abd1154d25f700fb26dd19ef0cfbf726f4edbe161b3604  # 0x570
.data hex 3402e60bed14f32200e0f8eff8fdf90bf1e5fe3a230abaeb08ed320a01112a112507c2ce00c75c3f04e13e2bb0bc5363  # 0x5a0
.data hex 7fc1d0fb130214e8d5de25f157cb1516f5041e0bc33f1601cf5fd013511d03d7fa130700021cb122180afb1e1b1e0805  # 0x5d0
.data hex 08001ef402c9f1b070fb68e23820cae7faf1362d3defe6392b9c8108817f3112ddc2a377c51ad00a0d250d45ddd41211  # 0x600
.data hex ff06de1ad31bca1638d70008220817f1ed01ea01e6ebd138ffd10ae0d2370c0efee0b8c244ea23c905e47fc2030dcdaa  # 0x630
.data hex 28b1ef052e0b171516cee4a6d006ee0fd43ff27ffec7fe06e406c2db130ef500da0847fe07fd131ec8e726ef3483c024  # 0x660
.data hex 130aedf0f712e90add0e282901049d082a0a5e1b38d9d9e94b30f1fc3feddfd0c6a2e949f60f2e077ff31bec26fbfada  # 0x690
.data hex 0513e8fb0ae1feebfdf7f80b09d1d1f6fc00152302f5e8fd081128f1e9dd461d19abf9dc0308dfe74c29e5fdf0f504eb  # 0x6c0
.data hex 18f012f3ec25c2da2020e761c6e9ce0b2726ece9afbd56fa03e6181cf5dd1d0375db07a8090df0f5ec14e12dd9ee0cf2  # 0x6f0
.data hex 040bec33e2f7daef162a040f1c18fcfa9a02d812fd02db02fb00f90226f6fefbe4e0f139ccea37c91438ed6393cb8138  # 0x720
.data hex ff29ee0b321e90cfc5e01b411fea35ce03f6e8def5fbece52415db0636070efaf80f25e8451301e0e4ec0627ce1917bf  # 0x750
.data hex 5bd81a0408f802d524e1ffe104ecf9d36b3ff8ea1fe61aea5e08902843853f1574d70018a80757dd00181622220dbcfb  # 0x780
.data hex 5e812e9611c1fb05ee1b27d7cdf5f6ee050b1b03d1e5cadcf92824ed19feeadcc1fe0af725f4fce13101e9fb20331107  # 0x7b0
.data hex b5ed41a725f5ea4b45ec9bbc20c5cf2eb7483beaf8ccf6cd18270b57fcd4dbe822f40adf01132a0cdf1e28f12f0fded5  # 0x7e0
.data hex 08030f2d102ef2fe5000000033ffffffedffffffd3ffffffb10000007e00000028000000cfffffff4c0000006effffff  # 0x810
.data hex c575c24be37cc2421b18b04decfa3a637d3b21427db5d8416bdcdd623daf76470a6e2974b81803402828282828282928  # 0x840
.data hex 29280000ffffff7f7084e964b4878e4fe97cb83eaf8d7231eab3fb26b9c2bb1e71c13a18f01a1a132a3e0f0fc461df0b  # 0x870
.data hex 302d5c09b21661070950d10583239604bfa99d0352c5d9027d553f026194c50164976501a1ea1901a241de00bd38af00  # 0x8a0
.data hex fc238a0020e86c0007dc550088b04300675d350053122a00122b210028261a00849d1400ab4010002cd00c00031a0a00  # 0x8d0
.data hex c0f607004d47060029f30400ffe6030096130300ea6c020084e90100ec81010040300100ddef00001abd000016950000  # 0x900
.data hex 89750000a95c00000d49000098390000682d0000cc230000381c0000401600008a110000d40d0000e70a000098080000  # 0x930
.data hex c70600005805000036040000520300009e02000010020000a00100004801000003010000cc000000a10000007f000000  # 0x960
.data hex 640000004f0000003e00000031000000270000001e00000018000000130000000f0000000c0000000900000007000000  # 0x990
.data hex 060000000500000004000000030000000200000002000000010000000100000001000000010000000100000000000000  # 0x9c0
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0x9f0
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xa20
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xa50
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xa80
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xab0
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xae0
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xb10
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xb40
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xb70
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xba0
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xbd0
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xc00
.data hex 000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000  # 0xc30
.data hex 000000000000000000000000000000000000000000000020  # 0xc60
