#include "collector/gather/stack_request.h"

#include "collector/gather/target.h"

void stack_request_open(struct target *target, struct stack_request *request,
                        struct target_thread *thread, enum urgency urgency)
{
    const int number = target->operations->request_stack(target, thread, urgency);
    *request = (struct stack_request){number != NO_REQUEST, thread->slot, number};
}

void stack_request_end(struct target *target, struct stack_request *request, bool withdrawn)
{
    if (request->is_open)
        target->operations->end_request(target, request->slot, request->number, withdrawn);
    request->is_open = false;
}
