//! A message, whose body Python sees in place.

use std::ffi::c_int;

use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;

use super::raise;

/// A buffer in the tenant's shared memory. `memoryview(message)` is its body.
#[pyclass(unsendable, module = "fairlane.function")]
pub struct Message {
    /// Until it is sent.
    message: Option<fairlane_function::Message>,
    /// While there is one, the body stays where it is.
    views: usize,
}

fn gone() -> PyErr {
    PyValueError::new_err("this message has been sent")
}

impl Message {
    pub fn of(message: fairlane_function::Message) -> Self {
        Self { message: Some(message), views: 0 }
    }

    fn get(&self) -> PyResult<&fairlane_function::Message> {
        self.message.as_ref().ok_or_else(gone)
    }

    /// For what may move its body, or give it away.
    fn alone(&mut self) -> PyResult<&mut fairlane_function::Message> {
        if self.views > 0 {
            return Err(PyBufferError::new_err("a view of this message is still open: use `with memoryview(message)`"));
        }
        self.message.as_mut().ok_or_else(gone)
    }

    pub fn take(&mut self) -> PyResult<fairlane_function::Message> {
        self.alone()?;
        self.message.take().ok_or_else(gone)
    }
}

#[pymethods]
impl Message {
    fn __len__(&self) -> PyResult<usize> {
        Ok(self.get()?.len())
    }

    /// Cuts or lengthens its body. New bytes are not cleared.
    fn resize(&mut self, length: usize) -> PyResult<()> {
        self.alone()?.resize(length).map_err(raise)
    }

    /// Appends to its body.
    fn extend(&mut self, data: std::borrow::Cow<[u8]>) -> PyResult<()> {
        self.alone()?.extend(&data).map_err(raise)
    }

    /// Drops its body and its headers.
    fn clear(&mut self) -> PyResult<()> {
        self.alone().map(fairlane_function::Message::clear)
    }

    /// The first of that name, in any case.
    fn header(&self, name: &str) -> PyResult<Option<&str>> {
        Ok(self.get()?.header(name))
    }

    /// Each name and value, in order.
    fn headers(&self) -> PyResult<Vec<(&str, &[u8])>> {
        Ok(self.get()?.headers().collect())
    }

    /// Adds one, after any of the same name.
    fn add_header(&mut self, name: &str, value: &str) -> PyResult<()> {
        self.alone()?.add_header(name, value).map_err(raise)
    }

    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let mut own = this.try_borrow_mut()?;
        let body: &mut [u8] = own.message.as_mut().ok_or_else(gone)?;
        // SAFETY: Python gives a view to fill. That keeps this object alive, and while it is counted in `views` the body
        // is neither moved nor given away.
        if unsafe {
            ffi::PyBuffer_FillInfo(view, this.as_ptr(), body.as_mut_ptr().cast(), body.len() as isize, 0, flags)
        } != 0
        {
            return Err(PyErr::fetch(this.py()));
        }
        own.views += 1;
        Ok(())
    }

    unsafe fn __releasebuffer__(&mut self, _view: *mut ffi::Py_buffer) {
        self.views -= 1;
    }
}
