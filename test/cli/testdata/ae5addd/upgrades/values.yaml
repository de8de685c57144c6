window: {}
db: {host: db.example.com, pin: 012345, version: 1.10, tls: yes}
