# The egress tests use a real ssh client.
TEST_PACKAGES += ssh:openssh-client
