/* The steps of pprof_file_parse. Their reasons follow the file's name, as in "is empty". */
#pragma once

#include "proto/pprof_file.h"
#include "proto/profile.pb-c.h"

/* Inflates and unpacks it. On success it has a sample type, each sample has a value of each type,
 * and every index into the strings is valid. Ids are not checked. */
int pprof_message_unpack(const void *bytes, size_t size, Pprofd__Profile **message,
                         struct reason *why);
void pprof_message_free(Pprofd__Profile **message);

/* Sets the file's type, and says which of the message's values each of that type's is. */
void pprof_message_find_type(const Pprofd__Profile *message, struct pprof_file *file,
                             size_t columns[SAMPLE_VALUES]);

/* Fills the file's snapshot, and its type. */
int pprof_message_convert(const Pprofd__Profile *message, struct pprof_file *file,
                          struct reason *why);
