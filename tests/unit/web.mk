# The server that tests/harness/made_up.py starts.
sanitized/asan/made_up_server: sanitized/asan/objects/tests/programs/made_up_server.c.o \
		sanitized/asan/product.a
	$(SANITIZED_CC) -pthread $(asan_FLAGS) $^ $(sanitized_libs) -o $@
