from: ">=v1.1"
