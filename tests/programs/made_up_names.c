/* A file for the web module to find a name in. It is never run. */
int main(void)
{
    return 0;
}
