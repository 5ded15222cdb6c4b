# Other people's test data is not part of the repository. Its tests run if it lies beside the checkout.
if [ -d ../shared/cedar-tests ]; then
	export BRIDLE_TEST_CEDAR=${BRIDLE_TEST_CEDAR:-$(realpath ../shared/cedar-tests)}
fi
if [ -d ../shared/agentdojo ]; then
	export BRIDLE_TEST_AGENTDOJO=${BRIDLE_TEST_AGENTDOJO:-$(realpath ../shared/agentdojo)}
fi
