banner: Welcome
storage: 20Gi
