name: platform
