host: shop.example.com
level: 1.10
tls: on
