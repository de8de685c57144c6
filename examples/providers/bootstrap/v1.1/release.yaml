contract: capi/v1beta2
requires: {core: ">=v1.0"}
