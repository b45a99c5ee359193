/* What the Go program calls. */
#pragma once

void c_outer(void);
void c_calls_back(void);
void c_starts_thread(void);
void c_allocate(void);
void c_contend(void);
void c_doze(void);

/* And what it exports. */
void goCallback(void);
void goMain(void);
