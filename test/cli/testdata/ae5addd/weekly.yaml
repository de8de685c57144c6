window: {days: [Sun], from: "03:00", to: "03:01"}
