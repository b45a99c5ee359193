/* made_up_server ADDRESS SNAPSHOT_FILE TOKEN KINDS KINDS_OFF
 * The web module over a made-up service, until its input ends. tests/unit/web.mk builds it. */
#include "tests/unit/support/made_up_service.h"
#include "web/web.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static void *serve(void *web)
{
    pprofd_web_module.run(web);
    return NULL;
}

int main(int count, char **arguments)
{
    if (count != 6)
        return 2;
    static const char command_line[] = "made-up\0--<b>\0\xff";
    struct settings settings;
    settings_default(&settings);
    strcpy(settings.name, "made<up>");
    struct made_up_service made_up;
    made_up_service_open(&made_up, arguments[2]);
    made_up.service.kinds &= (uint32_t)strtoul(arguments[4], NULL, 0);
    made_up.service.kinds_off = (uint32_t)strtoul(arguments[5], NULL, 0);
    struct web_config config = {.service = &made_up.service,
                                .settings = &settings,
                                .token = arguments[3],
                                .command_line = command_line,
                                .command_line_size = sizeof command_line};
    struct reason why;
    struct web *web;
    if (listen_address_parse(arguments[1], &settings.listen, &why) < 0 ||
        (config.listener = listen_open(&settings.listen, &why)) < 0 ||
        pprofd_web_module.create(&config, &web, &why) < 0) {
        (void)fprintf(stderr, "%s\n", why.text);
        return 1;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, serve, web);
    while (getchar() != EOF)
        continue;
    pprofd_web_module.interrupt(web);
    pthread_join(thread, NULL);
    pprofd_web_module.destroy(web);
    made_up_service_close(&made_up);
    return made_up.open;
}
