/* Serves the pages' files. It needs only the server and the pages, so a proxy can use it too. */
#pragma once

#include "web/http.h"

/* Whether the client is a browser, which gets a page where others get plain text. */
bool assets_wanted(const struct http_request *request);
/* `path` is as for page_find. False, with nothing sent, if there is no such file. */
bool assets_answer(struct http_request *request, const char *path);
/* The same with another status, for a page that itself says what is missing. */
bool assets_answer_as(struct http_request *request, const char *path, unsigned status);
