// Identical functions, beside a constructor and a destructor that each have two symbols.
volatile long sink;

struct Single {
    Single();
    ~Single();
};

Single::Single()
{
    sink = 1;
}

Single::~Single()
{
    sink = 2;
}

template <class T> __attribute__((noinline)) void store(T *pointer)
{
    sink = reinterpret_cast<long>(pointer);
}

template void store(int *);
template void store(char *);

int main()
{
}
