/* The names of classes and modules, on the gatherer. */
#pragma once

#include "collector/runtime/ruby/globals.h"

/* Before 3.3, a class keeps its name, and a singleton class its object, in hidden variables. */
struct ruby_classes {
    bool is_checked; /* a known class was found to have its name */
    uint64_t name_id;
    uint64_t attached_id;
    uint64_t shapes;
};

/* Learns how they are kept from RubyVM::InstructionSequence. Returns `is_checked`. */
bool ruby_classes_open(struct ruby_reader reader, const struct ruby_globals *globals,
                       uint64_t iseq_class, struct ruby_classes *classes);

/* Writes what goes before the name of one of its methods: "Set#", "File." or, if it has no name,
 * nothing. False if it cannot be read just now. */
bool ruby_read_owner(struct ruby_reader reader, const struct ruby_classes *classes, uint64_t owner,
                     char *text, size_t size);
