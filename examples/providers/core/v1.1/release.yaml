contract: capi/v1beta2
requires: {kubernetes: ">=1.31"}
