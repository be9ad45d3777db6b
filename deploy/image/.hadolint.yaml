failure-threshold: style
# Debian withdraws a package's old version with each security update, so a pin would break the build.
ignored: [DL3008]
