# An autoscaling cluster on AWS, for Ray's cluster launcher. From the repository's root:
#
#   python -m pip wheel --no-deps --wheel-dir dist .
#   ray get-auth-token --generate
#   ray up cluster/deploy/launcher.yaml
#   ray dashboard cluster/deploy/launcher.yaml    # serves the job API at http://localhost:8265
cluster_name: sonder
max_workers: 8
auth_mode: token

provider:
  type: aws
  region: us-west-2

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: sonder

head_node_type: head
available_node_types:
  head:
    # No trials run here, so the driver always has the head to itself.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6a.xlarge
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c6a.4xlarge
      # A trial on a reclaimed instance goes on from its checkpoint on another.
      InstanceMarketOptions: {MarketType: spot}

file_mounts:
  /tmp/sonder: ./dist
  /tmp/sonder-constraints.txt: ./constraints.txt

setup_commands:
  # PyPI's torch would bring about 3 GB of CUDA to each node.
  - pip install --no-deps -c /tmp/sonder-constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
  # pip would keep an earlier build that has the same version.
  - pip uninstall --yes sonder-rl
  - pip install -c /tmp/sonder-constraints.txt $(ls -t /tmp/sonder/sonder_rl-*.whl | head -n 1)

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
