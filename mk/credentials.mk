# The inference tests install the official SDKs with npm.
TEST_PACKAGES += npm:npm
