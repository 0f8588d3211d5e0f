name: ray
address: null # starts a local instance; auto or host:port joins a cluster
patience: 600
