// The entry point, in place of the C library's start-up files. The stack holds argc, then argv.

    .text
    .globl _start
_start:
    mov  x29, #0
    mov  x30, #0
#ifdef __ANDROID__
    // __libc_init(arguments, NULL, main, &structors), as in bionic's crtbegin.c
    mov  x0, sp
    mov  x1, #0
    adrp x2, main
    add  x2, x2, :lo12:main
    adrp x3, structors
    add  x3, x3, :lo12:structors
    b    __libc_init

    .bss
    .balign 8
structors:  // No constructors or destructors. Newer releases read more fields than the first three.
    .zero 64
#else
    // __libc_start_main(main, argc, argv, NULL, NULL, loader's exit handler, stack), as in glibc's start.S
    mov  x5, x0
    adrp x0, main
    add  x0, x0, :lo12:main
    ldr  x1, [sp]
    add  x2, sp, #8
    mov  x3, #0
    mov  x4, #0
    mov  x6, sp
    b    __libc_start_main
#endif
