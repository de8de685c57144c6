contract: schema/1
