name: db
