module grid
contains
  subroutine relax(x)
    real :: x
    x = x / 2
    call smooth()
  contains
    subroutine smooth()
      x = x + 1
    end subroutine
  end subroutine
end module

subroutine solve(x)
  use grid
  call relax(x)
end subroutine

program weather
  x = 1
  call solve(x)
end program
