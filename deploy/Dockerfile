# The image of installer.yaml. From the repository's top:
#   make && docker build -f deploy/Dockerfile -t agentrun-installer .
FROM busybox:stable
COPY bin/agentrun deploy/install-node /opt/agentrun/
ENTRYPOINT ["/opt/agentrun/install-node"]
