host: ${values.host}
