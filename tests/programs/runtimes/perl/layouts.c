/* Compares the tracer's table with the headers of the Perl on the include path. */
#include "../layout_check.h"

#if __has_include(<EXTERN.h>)
#include <EXTERN.h>
#include <perl.h>

#include "collector/runtime/perl/layouts.h"

static void compare_contexts(const struct perl_layout *layout)
{
    AT(PL_INTERPRETER_STATEMENT, PerlInterpreter, Icurcop);
    AT(PL_INTERPRETER_LEVEL, PerlInterpreter, Icurstackinfo);
    AT(layout->top_catch, PerlInterpreter, Itop_env);
    AT(layout->top_catch + sizeof(void *), PerlInterpreter, Istart_env);
    AT(0, JMPENV, je_prev);
    AT(PL_LEVEL_CONTEXTS, PERL_SI, si_cxstack);
    AT(PL_LEVEL_OUTER, PERL_SI, si_prev);
    AT(PL_LEVEL_TOP, PERL_SI, si_cxix);
    AT(PL_LEVEL_TOP_CALL, PERL_SI, si_cxsubix);
    AT(PL_LEVEL_TYPE, PERL_SI, si_type);
    ENDS(PL_LEVEL_BYTES, PERL_SI, si_type);
    SAME(PL_LEVEL_OF_SORT, PERLSI_SORT);
    AT(0, PERL_CONTEXT, cx_type);
    AT(PL_CONTEXT_CALLER, PERL_CONTEXT, blk_oldcop);
    AT(PL_CONTEXT_RETURN, PERL_CONTEXT, blk_sub.retop);
    AT(PL_CONTEXT_RETURN, PERL_CONTEXT, blk_eval.retop);
    AT(PL_CONTEXT_SUB, PERL_CONTEXT, blk_sub.cv);
    AT(PL_CONTEXT_SUB, PERL_CONTEXT, blk_format.cv);
    SAME(PL_CONTEXT_BYTES, sizeof(PERL_CONTEXT));
    SAME(PL_CONTEXT_TYPE_MASK, CXTYPEMASK);
    SAME(PL_CONTEXT_OF_SORT, CXt_NULL);
    SAME(PL_CONTEXT_OF_BLOCK, CXt_BLOCK);
    SAME(PL_CONTEXT_OF_SUB, CXt_SUB);
    SAME(PL_CONTEXT_OF_FORMAT, CXt_FORMAT);
    SAME(PL_CONTEXT_OF_EVAL, CXt_EVAL);
    SAME(PL_CONTEXT_OF_DEFER, CXt_DEFER);
    SAME(PL_SUB_IN_REGEX, CXp_SUB_RE);
    SAME(PL_SUB_IS_ENCLOSING, CXp_SUB_RE_FAKE);
    SAME(PL_EVAL_OF_BLOCK, CXp_EVALBLOCK | CXp_TRY);
    AT(PL_STATEMENT_LINE, COP, cop_line);
    AT(PL_STATEMENT_FILE, COP, cop_file);
    SAME(layout->statement_op, OP_NEXTSTATE);
    SAME(layout->eval_block_op, OP_ENTERTRY);
    const union {
        OP op;
        uint16_t halves[sizeof(OP) / 2];
    } filled = {.op.op_type = -1};
    SAME(PL_OP_TYPE_MASK, filled.halves[PL_OP_TYPE / 2]);
}

static void compare_subs(void)
{
    AT(PL_VALUE_BODY, SV, sv_any);
    AT(PL_VALUE_FLAGS, SV, sv_flags);
    ENDS(PL_VALUE_BYTES, SV, sv_flags);
    SAME(PL_VALUE_TYPE_MASK, SVTYPEMASK);
    SAME(PL_VALUE_GLOB, SVt_PVGV);
    SAME(PL_VALUE_HASH, SVt_PVHV);
    SAME(PL_VALUE_SUB, SVt_PVCV);
    SAME(PL_VALUE_FORMAT, SVt_PVFM);
    SAME(PL_HASH_HAS_NAME, SVf_OOK);
    AT(PL_SUB_PACKAGE, XPVCV, xcv_stash);
    AT(PL_SUB_START, XPVCV, xcv_start_u);
    AT(PL_SUB_ROOT, XPVCV, xcv_root_u);
    AT(PL_SUB_GLOB, XPVCV, xcv_gv_u);
    AT(PL_SUB_FILE, XPVCV, xcv_file);
    AT(PL_SUB_SEQUENCE, XPVCV, xcv_outside_seq);
    AT(PL_SUB_FLAGS, XPVCV, xcv_flags);
    ENDS(PL_SUB_BYTES, XPVCV, xcv_flags);
    SAME(PL_SUB_IS_ANONYMOUS, CVf_ANON);
    SAME(PL_SUB_OWNS_GLOB, CVf_CVGV_RC);
    SAME(PL_SUB_HAS_NAME, CVf_NAMED);
    SAME(PL_SUB_IS_LEXICAL, CVf_LEXICAL);
    AT(PL_GLOB_NAME, XPVGV, xiv_u.xivu_namehek);
    AT(PL_GLOB_PACKAGE, XPVGV, xnv_u.xgv_stash);
    ENDS(PL_GLOB_BYTES, XPVGV, xnv_u.xgv_stash);
    AT(PL_PACKAGE_NAME, struct xpvhv_with_aux, xhv_aux.xhv_name_u);
    AT(PL_PACKAGE_NAME_COUNT, struct xpvhv_with_aux, xhv_aux.xhv_name_count);
    ENDS(PL_PACKAGE_BYTES, struct xpvhv_with_aux, xhv_aux.xhv_name_count);
    AT(PL_NAME_LENGTH, HEK, hek_len);
    AT(PL_NAME_TEXT, HEK, hek_key);
    SAME(PL_NAME_IS_UTF8, HVhek_UTF8);
}

int main(void)
{
    for (size_t i = 0; i < sizeof perl_layouts / sizeof perl_layouts[0]; i++)
        if (perl_layouts[i].version == PERL_VERSION) {
            compare_contexts(&perl_layouts[i]);
            compare_subs();
        }
    printf("%d\n", compared);
    return 0;
}
#endif
