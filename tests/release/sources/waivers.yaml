version: 1
waivers:
  - kind: toggle
    within: tilewright_top
    names: ["s_axil_bresp[*"]
    reason: The register port always answers OKAY.
  - kind: bin
    names: [no such bin]
    reason: It matches nothing, so the report calls it stale.
