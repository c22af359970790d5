//! A chain's function in Python. The Rust library's runtime drives its coroutines, and sleeps without the GIL.

#[allow(unsafe_code)]
mod message;

use std::cell::Cell;
use std::pin::Pin;
use std::time::Duration;

use fairlane_function::{Answer, Error};
use pyo3::exceptions::{PyException, PyRuntimeError, PyStopIteration, PyTypeError, PyValueError};
use pyo3::prelude::*;

use self::message::Message;

pyo3::create_exception!(fairlane.function, CallError, PyException, "A call has no reply. `kind` says why.");

thread_local! {
    static IS_SERVING: Cell<bool> = const { Cell::new(false) };
}

/// The error itself, which a [`CallError`] carries so that a handler passes it on with its kind.
#[pyclass(frozen)]
struct Cause(Error);

fn raise(error: Error) -> PyErr {
    Python::attach(|py| {
        let exception = CallError::new_err(error.to_string());
        let value = exception.value(py);
        let described =
            value.setattr("kind", format!("{:?}", error.kind())).and_then(|()| value.setattr("_cause", Cause(error)));
        described.err().unwrap_or(exception)
    })
}

/// What the caller is told. Any other exception goes to the log, with its traceback.
fn error_of(py: Python, exception: &PyErr) -> Error {
    match exception.value(py).getattr("_cause").and_then(|cause| Ok(cause.cast::<Cause>()?.get().0.clone())) {
        Ok(error) => error,
        Err(_) if exception.is_instance_of::<CallError>(py) => Error::new(exception.value(py)),
        Err(_) => {
            exception.display(py);
            Error::new("the function raised an exception; its log says which")
        }
    }
}

type Work = Pin<Box<dyn Future<Output = PyResult<Py<PyAny>>>>>;

/// What a coroutine yields, to be awaited for it.
#[pyclass(unsendable, module = "fairlane._native")]
struct Pending(Option<Work>);

impl Pending {
    fn new<T, F>(start: impl FnOnce() -> PyResult<F>) -> PyResult<Self>
    where
        T: for<'py> IntoPyObject<'py>,
        F: Future<Output = Result<T, Error>> + 'static,
    {
        if !IS_SERVING.get() {
            return Err(PyRuntimeError::new_err("this works only within a handler of `serve`, on its thread"));
        }
        let work = start()?;
        Ok(Self(Some(Box::pin(async {
            let outcome = work.await.map_err(raise)?;
            Python::attach(|py| pyo3::IntoPyObjectExt::into_py_any(outcome, py))
        }))))
    }
}

fn duration(seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|cause| PyValueError::new_err(cause.to_string()))
}

#[pyfunction]
fn call(function: &str, message: &mut Message, timeout: Option<f64>) -> PyResult<Pending> {
    Pending::new(|| {
        let timeout = timeout.map_or(Ok(Duration::MAX), duration)?;
        let call = fairlane_function::call_within(function, message.take()?, timeout);
        Ok(async { call.await.map(Message::of) })
    })
}

#[pyfunction]
fn send(function: String, message: &mut Message) -> PyResult<Pending> {
    Pending::new(|| message.take().map(|message| async move { fairlane_function::send(&function, message).await }))
}

#[pyfunction]
fn new_message(body: Vec<u8>) -> PyResult<Pending> {
    Pending::new(|| Ok(async move { fairlane_function::Message::copy_of(&body).await.map(Message::of) }))
}

#[pyfunction]
fn sleep(seconds: f64) -> PyResult<Pending> {
    Pending::new(|| {
        let time = duration(seconds)?;
        Ok(async move {
            fairlane_function::sleep(time).await;
            Ok(())
        })
    })
}

enum Step {
    Awaits(Work),
    Ends(Answer),
}

/// Runs the coroutine on. It returns a message, and the function to forward that to or `None`.
fn resume(coroutine: &Bound<PyAny>, given: PyResult<Py<PyAny>>) -> PyResult<Step> {
    let py = coroutine.py();
    let outcome = match given {
        Ok(value) => coroutine.call_method1("send", (value,)),
        Err(exception) => coroutine.call_method1("throw", (exception.into_value(py),)),
    };
    match outcome {
        Ok(yielded) => {
            let work = yielded.cast::<Pending>().ok().and_then(|pending| pending.borrow_mut().0.take());
            let refusal =
                || PyTypeError::new_err("a handler can await only what `fairlane.function` gives, and that once");
            Ok(Step::Awaits(work.unwrap_or_else(|| Box::pin(std::future::ready(Err(refusal()))))))
        }
        Err(exception) if exception.is_instance_of::<PyStopIteration>(py) => {
            let (message, next): (Bound<Message>, Option<String>) = exception.value(py).getattr("value")?.extract()?;
            let message = message.borrow_mut().take()?;
            Ok(Step::Ends(match next {
                Some(next) => fairlane_function::forward(&next, message),
                None => message.into(),
            }))
        }
        Err(exception) => Err(exception),
    }
}

async fn handle(handler: &Py<PyAny>, request: fairlane_function::Message) -> PyResult<Answer> {
    let (coroutine, mut given) =
        Python::attach(|py| handler.call1(py, (Message::of(request),)).map(|it| (it, Ok(py.None()))))?;
    loop {
        match Python::attach(|py| resume(coroutine.bind(py), given))? {
            Step::Awaits(work) => given = work.await,
            Step::Ends(answer) => return Ok(answer),
        }
    }
}

#[pyfunction]
fn serve(py: Python, handler: Py<PyAny>) -> PyResult<()> {
    let was_serving = IS_SERVING.replace(true);
    let outcome = py.detach(|| {
        fairlane_function::serve(async move |request| {
            handle(&handler, request).await.map_err(|exception| Python::attach(move |py| error_of(py, &exception)))
        })
    });
    IS_SERVING.set(was_serving);
    outcome.map_err(|error| PyRuntimeError::new_err(error.to_string()))
}

pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("CallError", module.py().get_type::<CallError>())?;
    module.py().get_type::<CallError>().setattr("kind", "Failed")?;
    module.add_class::<Message>()?;
    module.add_class::<Pending>()?;
    module.add_function(wrap_pyfunction!(call, module)?)?;
    module.add_function(wrap_pyfunction!(send, module)?)?;
    module.add_function(wrap_pyfunction!(new_message, module)?)?;
    module.add_function(wrap_pyfunction!(sleep, module)?)?;
    module.add_function(wrap_pyfunction!(serve, module)?)
}
