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

void readADC1()
{
    sink = 3;
}

void readADC2()
{
    sink = 3;
}

void scale(int)
{
    sink = 4;
}

void scale(unsigned)
{
    sink = 4;
}

int main()
{
}
