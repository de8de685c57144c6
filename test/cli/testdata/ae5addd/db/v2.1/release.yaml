contract: schema/2
