#include "backends/ocl/launcher.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "kernel_selector/chain.hpp"

namespace keel::ocl {
namespace {

cl::NDRange in_work_items(const Range& groups, const Range& size) {
    const auto items = [&](std::size_t axis) { return static_cast<std::size_t>(groups[axis] * size[axis]); };
    return {items(0), items(1), items(2)};
}

void set_arguments(const Device& device, cl::Kernel& kernel, const Call& call) {
    cl_uint index = 0;
    auto buffer = call.buffers.begin();
    const auto set = [&](std::size_t bytes, const void* value) {
        const cl_int status = clSetKernelArg(kernel(), index++, bytes, value);
        if (status != CL_SUCCESS)
            device.check(status, fmt::format("set argument {} of {}.cl", index - 1, call.launch->kernel));
    };
    const auto set_any = [&]<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, BufferArgument>) {
            set(sizeof(cl_mem), static_cast<const void*>(&(**buffer++)()));
            if (value.role == BufferArgument::Role::fault) set(sizeof(cl_int), &call.step);
        } else if constexpr (std::is_same_v<Value, StructArgument>) {
            set(value.fields.size() * sizeof(std::int64_t), value.fields.data());
        } else {
            set(sizeof value, &value);
        }
    };
    for (const Argument& argument : call.launch->arguments) std::visit(set_any, argument);
}

/// The place of a value in a list, to which it is added where it is new.
template <typename Value>
std::size_t number_in(std::vector<Value>& list, const Value& value) {
    const auto place = static_cast<std::size_t>(std::find(list.begin(), list.end(), value) - list.begin());
    if (place == list.size()) list.push_back(value);
    return place;
}

}  // namespace

Launcher::Launcher(const cl::CommandQueue& queue, std::shared_ptr<Programs> programs, const DeviceFacts& facts,
                   bool profiling)
    : queue_(queue),
      programs_(std::move(programs)),
      device_(programs_->device()),
      facts_(facts),
      profiling_(profiling),
      driver_runs_a_linker_(runs_a_linker(find_devices()[device_.index])) {}

void Launcher::add(Call call) {
    if (call.launch->group_count() == 0) return;
    // A chain has one event, and so no time for each step.
    if (!profiling_ && can_chain(*call.launch, facts_) && call.addresses.size() == call.buffers.size())
        return held_.push_back(std::move(call));
    flush();
    launch(in_flight_.launched.emplace_back(std::move(call)));
}

void Launcher::flush() {
    std::vector<Call> calls = std::exchange(held_, {});
    std::vector<const Launch*> launches(calls.size());
    std::ranges::transform(calls, launches.begin(), &Call::launch);
    if (const auto chain = is_worth_chaining(launches, facts_) ? chain_of(calls) : nullptr)
        return launch(in_flight_.launched.emplace_back(chain));
    for (Call& call : calls) launch(in_flight_.launched.emplace_back(std::move(call)));
}

void Launcher::launch(const Launched& work) {
    const auto* call = std::get_if<Call>(&work);
    call != nullptr ? launch_alone(*call) : launch_chain(std::get<1>(work));
}

void Launcher::check_so_far() {
    std::vector<Command> commands = std::exchange(in_flight_.commands, {});
    check_outcomes(device_, commands);
    if (profiling_) std::ranges::move(commands, std::back_inserter(in_flight_.checked));
}

Launcher::Finished Launcher::retire() {
    unflushed_ = 0;
    handlers_.reset();
    children_.reset();
    if (!in_flight_.launched.empty()) had_stand_ins_ = in_flight_.has_stand_ins;
    return std::exchange(in_flight_, {});
}

Launcher::Kernel& Launcher::kernel_of(const std::shared_ptr<const Program>& program, const std::string& name) {
    if (driver_runs_a_linker_ && !children_) children_.emplace();
    Kernel& kernel = kernels_[program];
    if (kernel.handle() != nullptr) return kernel;
    if (!handlers_) handlers_.emplace();
    cl_int status = CL_SUCCESS;
    kernel = {cl::Kernel(program->handle, name.c_str(), &status), fmt::format("launch {}.cl", name)};
    device_.check(status, "create a kernel");
    return kernel;
}

void Launcher::launch_alone(const Call& call) {
    const Launch& launch = *call.launch;
    Kernel& kernel = kernel_of(call.program, launch.kernel);
    set_arguments(device_, kernel.handle, call);
    lone_operations += launch.operations;
    const std::vector<LaunchPart> parts = split_launch(launch, facts_.launch_budget);
    ++in_flight_.cut_short;
    // gpu/grid.cl takes the offset for a count of work-groups.
    const Range offset_unit = parts.size() > 1 && launch.jit.defines("FOR_GPU") ? Range{1, 1, 1} : launch.group_size;
    for (const LaunchPart& part : parts) {
        const auto launch_part = [&](cl::Event* event) {
            return queue_.enqueueNDRangeKernel(kernel.handle, in_work_items(part.first, offset_unit),
                                               in_work_items(part.groups, launch.group_size),
                                               in_work_items({1, 1, 1}, launch.group_size), nullptr, event);
        };
        enqueue(kernel.action.c_str(), launch_part, profiling_ ? call.step : -1);
        if (++unflushed_ == facts_.flush_interval || parts.size() > 1) {
            device_.check(queue_.flush(), "flush the queue");
            unflushed_ = 0;
        }
    }
    --in_flight_.cut_short;
}

std::shared_ptr<Chain> Launcher::chain_of(const std::vector<Call>& calls) {
    auto chain = std::make_shared<Chain>();
    std::vector<std::shared_ptr<const Program>> programs;
    std::vector<const Launch*> parts;
    for (const Call& call : calls) {
        const std::size_t part = number_in(programs, call.program);
        if (part == parts.size()) parts.push_back(call.launch);
        chain->links.push_back({call.step, part, chain->table.size()});
        chain->buffers.insert(chain->buffers.end(), call.buffers.begin(), call.buffers.end());
        auto address = call.addresses.begin();
        add_link(chain->table, *call.launch, part, call.step, facts_,
                 [&] { return reinterpret_cast<std::intptr_t>(*address++); });
    }

    std::shared_ptr<const Program>& program = chain_programs_[programs];
    if (!still_serves(program)) {
        // The launches between two stand-ins would get a chain that soon serves no more.
        program = had_stand_ins_ || in_flight_.has_stand_ins ? nullptr : programs_->find_chain(parts, facts_);
    }
    in_flight_.lacks_chain |= !program;
    if (!program) return nullptr;
    chain->program = program;
    if (!program->failure) return chain;
    warn_once("chain", "chain.cl failed to build, so each step gets a launch of its own:\n" + *program->failure);
    return nullptr;
}

void Launcher::launch_chain(const std::shared_ptr<Chain>& chain) {
    in_flight_.chains.push_back(chain);
    upload(chain->table);
    // The table holds addresses, so a chain must not start where its upload has failed.
    cl_event uploaded = in_flight_.commands.back().event();
    cl::Kernel& kernel = kernel_of(chain->program, "chain").handle;
    device_.check(kernel.setArg(0, static_cast<const cl::Buffer&>(table_)), "set an argument of chain.cl");
    device_.check(kernel.setArg(1, static_cast<cl_int>(chain->links.size())), "set an argument of chain.cl");
    enqueue("launch chain.cl", [&](cl::Event* event) {
        const auto cores = static_cast<std::size_t>(facts_.compute_units);
        const std::size_t one = 1;
        return clEnqueueNDRangeKernel(queue_(), kernel(), 1, nullptr, &cores, &one, 1, &uploaded, &(*event)());
    });
}

/// This also clears the links' counters.
void Launcher::upload(const std::vector<std::int64_t>& table) {
    const std::size_t bytes = table.size() * sizeof(std::int64_t);
    if (bytes > table_bytes_) {
        cl_int status = CL_SUCCESS;
        cl::Buffer larger(device_.context, CL_MEM_READ_WRITE, 2 * bytes, nullptr, &status);
        device_.check(status, "allocate the table of a chain");
        table_ = std::move(larger);
        table_bytes_ = 2 * bytes;
    }
    enqueue("write to the device", [&](cl::Event* event) {
        return queue_.enqueueWriteBuffer(table_, CL_FALSE, 0, bytes, table.data(), nullptr, event);
    });
}

}  // namespace keel::ocl
