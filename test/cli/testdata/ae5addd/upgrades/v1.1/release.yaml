from: ">=v1.0"
requires: {db: ">=v2.0"}
contract: schema/2
