# The egress tests use a real ssh client, and read the rules back with nft.
TEST_PACKAGES += ssh:openssh-client nft:nftables
