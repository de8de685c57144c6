contract: capi/v1beta1
