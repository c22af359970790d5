// A C interface to any Verilated model, whose signals are found by name.
#include "Vmodel.h"
#include "verilated.h"
#include "verilated_syms.h"

struct Model {
    VerilatedContext context;
    std::unique_ptr<Vmodel> top;
};

extern "C" {

Model *model_new(int seed)
{
    auto *model = new Model;
    // What is not reset starts at random, and a failed assertion is for the caller to report.
    model->context.randReset(2);
    model->context.randSeed(seed);
    model->context.fatalOnError(false);
    model->top = std::make_unique<Vmodel>(&model->context);
    return model;
}

void model_free(Model *model)
{
    Verilated::threadContextp(&model->context);
    delete model;
}

// Says whether all assertions have held.
bool model_eval(Model *model)
{
    Verilated::threadContextp(&model->context);
    model->top->eval();
    return !model->context.gotError();
}

void *model_signal(Model *model, const char *scope, const char *name, int *bits)
{
    const VerilatedScope *found = model->context.scopeFind(scope);
    const VerilatedVar *signal = found != nullptr ? found->varFind(name) : nullptr;
    if (signal == nullptr) {
        return nullptr;
    }
    *bits = signal->packed().elements();
    return signal->datap();
}
}
